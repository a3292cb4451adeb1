"""Kills runs at seeded points, and checks what they leave."""
