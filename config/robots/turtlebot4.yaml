# The Standard model, in metres, radians and seconds. The turn acceleration is Nav2's default.
top_speed: 0.306
top_turn_rate: 1.9
acceleration: 0.9
turn_acceleration: 3.2
reach: 0.175
lidar_range: 12.0
lidar_x: -0.04
lidar_z: 0.193
lidar_yaw: 1.5708
wheel_radius: 0.03575
wheel_separation: 0.233
