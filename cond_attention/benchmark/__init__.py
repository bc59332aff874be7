"""The work that the speed benchmark times, which experiments/benchmark races against others."""
