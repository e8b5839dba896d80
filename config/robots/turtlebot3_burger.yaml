# Metres, radians and seconds. The turn acceleration is Nav2's default, not the maker's limit.
top_speed: 0.22
top_turn_rate: 2.84
acceleration: 1.0
turn_acceleration: 3.2
reach: 0.124
lidar_range: 3.5
lidar_x: -0.032
lidar_z: 0.182
wheel_radius: 0.033
wheel_separation: 0.160
body_side: 0.140
body_x: -0.032
