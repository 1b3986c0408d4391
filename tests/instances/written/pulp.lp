\* plan *\
Maximize
OBJ: 3 n + 5 x_0_ + 4 x_1_ + y - 2 z
Subject To
_C1: x_0_ + x_1_ <= 1
_C2: 2 n + y <= 9.5
_C3: n + 2 z >= -5
Bounds
 0 <= n
 y <= 2.5
 z free
Generals
n
z
Binaries
x_0_
x_1_
End
