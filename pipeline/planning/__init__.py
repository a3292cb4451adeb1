"""What the event store holds, and which days a run must therefore build."""
