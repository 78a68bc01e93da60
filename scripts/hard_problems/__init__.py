"""Seeded ill-conditioned problems, on which "converged" is checked against an independent solver."""
