"""What runs inside a guest. It imports little, since every import is slow under emulation."""
