"""Systems of fields, nonlinear equations, point sources and unknowns anywhere: by Gauss-Newton steps."""
