"""What every process needs: its environment, its progress lines and its exit."""
