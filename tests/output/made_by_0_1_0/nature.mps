* Source:     Pyomo MPS Writer ibe-opt:d3933db4ce31
* Format:     Free MPS
*
NAME ibe_opt
OBJSENSE
 MAX
ROWS
 N  objective
 E  c_e_pair(0,0).simplex_
 L  c_u_pair(0,0).total_variation.moved(0)_
 L  c_u_pair(0,0).total_variation.budget_
 E  c_e_pair(0,1).simplex_
 L  c_u_pair(0,1).total_variation.moved(1)_
 L  c_u_pair(0,1).total_variation.budget_
 E  c_e_pair(1,0).simplex_
 L  c_u_pair(1,0).total_variation.moved(0)_
 L  c_u_pair(1,0).total_variation.moved(1)_
 L  c_u_pair(1,0).total_variation.budget_
 E  c_e_pair(1,1).simplex_
 L  c_u_pair(1,1).total_variation.moved(0)_
 L  c_u_pair(1,1).total_variation.moved(1)_
 L  c_u_pair(1,1).total_variation.budget_
COLUMNS
     pair(0,0).q(0) objective 53.96807289717102
     pair(0,0).q(0) c_e_pair(0,0).simplex_ 1
     pair(0,0).q(0) c_u_pair(0,0).total_variation.moved(0)_ 1
     pair(0,0).total_variation.gain(0) c_u_pair(0,0).total_variation.moved(0)_ -1
     pair(0,0).total_variation.gain(0) c_u_pair(0,0).total_variation.budget_ 1
     pair(0,1).q(1) objective 48.853414330190013
     pair(0,1).q(1) c_e_pair(0,1).simplex_ 1
     pair(0,1).q(1) c_u_pair(0,1).total_variation.moved(1)_ 1
     pair(0,1).total_variation.gain(1) c_u_pair(0,1).total_variation.moved(1)_ -1
     pair(0,1).total_variation.gain(1) c_u_pair(0,1).total_variation.budget_ 1
     pair(1,0).q(0) objective 44.96807289717102
     pair(1,0).q(0) c_e_pair(1,0).simplex_ 1
     pair(1,0).q(0) c_u_pair(1,0).total_variation.moved(0)_ 1
     pair(1,0).q(1) objective 37.853414330190013
     pair(1,0).q(1) c_e_pair(1,0).simplex_ 1
     pair(1,0).q(1) c_u_pair(1,0).total_variation.moved(1)_ 1
     pair(1,0).total_variation.gain(0) c_u_pair(1,0).total_variation.moved(0)_ -1
     pair(1,0).total_variation.gain(0) c_u_pair(1,0).total_variation.budget_ 1
     pair(1,0).total_variation.gain(1) c_u_pair(1,0).total_variation.moved(1)_ -1
     pair(1,0).total_variation.gain(1) c_u_pair(1,0).total_variation.budget_ 1
     pair(1,1).q(0) objective 46.96807289717102
     pair(1,1).q(0) c_e_pair(1,1).simplex_ 1
     pair(1,1).q(0) c_u_pair(1,1).total_variation.moved(0)_ 1
     pair(1,1).q(1) objective 39.853414330190013
     pair(1,1).q(1) c_e_pair(1,1).simplex_ 1
     pair(1,1).q(1) c_u_pair(1,1).total_variation.moved(1)_ 1
     pair(1,1).total_variation.gain(0) c_u_pair(1,1).total_variation.moved(0)_ -1
     pair(1,1).total_variation.gain(0) c_u_pair(1,1).total_variation.budget_ 1
     pair(1,1).total_variation.gain(1) c_u_pair(1,1).total_variation.moved(1)_ -1
     pair(1,1).total_variation.gain(1) c_u_pair(1,1).total_variation.budget_ 1
RHS
     RHS c_e_pair(0,0).simplex_ 1
     RHS c_u_pair(0,0).total_variation.moved(0)_ 1
     RHS c_u_pair(0,0).total_variation.budget_ 0.10000000000000001
     RHS c_e_pair(0,1).simplex_ 1
     RHS c_u_pair(0,1).total_variation.moved(1)_ 1
     RHS c_u_pair(0,1).total_variation.budget_ 0.10000000000000001
     RHS c_e_pair(1,0).simplex_ 1
     RHS c_u_pair(1,0).total_variation.moved(0)_ 0.36915172225096826
     RHS c_u_pair(1,0).total_variation.moved(1)_ 0.63084827774903174
     RHS c_u_pair(1,0).total_variation.budget_ 0.10000000000000001
     RHS c_e_pair(1,1).simplex_ 1
     RHS c_u_pair(1,1).total_variation.moved(0)_ 0.053882832768196692
     RHS c_u_pair(1,1).total_variation.moved(1)_ 0.94611716723180317
     RHS c_u_pair(1,1).total_variation.budget_ 0.10000000000000001
BOUNDS
 LO BOUND pair(0,0).q(0) 0
 LO BOUND pair(0,0).total_variation.gain(0) 0
 LO BOUND pair(0,1).q(1) 0
 LO BOUND pair(0,1).total_variation.gain(1) 0
 LO BOUND pair(1,0).q(0) 0
 LO BOUND pair(1,0).q(1) 0
 LO BOUND pair(1,0).total_variation.gain(0) 0
 LO BOUND pair(1,0).total_variation.gain(1) 0
 LO BOUND pair(1,1).q(0) 0
 LO BOUND pair(1,1).q(1) 0
 LO BOUND pair(1,1).total_variation.gain(0) 0
 LO BOUND pair(1,1).total_variation.gain(1) 0
ENDATA
