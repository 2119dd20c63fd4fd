"""From Pyomo blocks to the arrays that the general engine, Ipopt and HiGHS all take."""
