"""The Grade: GRADE statements and sweeps, played over many days and judged without flattery."""
