//! Simulated TCP, DNS, pipes and child processes, with seeded faults.
