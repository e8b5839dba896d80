# Metres, radians and seconds. The accelerations are taken over from the Burger.
top_speed: 0.26
top_turn_rate: 1.82
acceleration: 1.0
turn_acceleration: 3.2
reach: 0.238
lidar_range: 3.5
lidar_x: -0.064
lidar_z: 0.132
wheel_radius: 0.033
wheel_separation: 0.287
body_side: 0.266
body_x: -0.064
