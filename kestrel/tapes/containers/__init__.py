"""Ways of packing a table into a file. Each gives back a `Table`, and leaves its meaning to the one reader."""
