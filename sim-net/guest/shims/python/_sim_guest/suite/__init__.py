"""Reporters that tell the host what becomes of each test of a suite."""
