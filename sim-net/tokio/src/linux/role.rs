//! The calling thread's role in the simulation.

use std::cell::Cell;

use super::kernel::baton::Baton;

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// Any thread of an ordinary test or program: every hook forwards to the C library.
    Outside,
    /// The thread that runs the simulation. It alone may touch the kernel's state.
    Simulation,
    /// A thread that a tokio node started. It runs only while the simulation thread waits for it.
    Hosted(&'static Baton),
}

// No destructor and no lazy initialisation, so hooks can read it at any point of a thread's life.
thread_local!(static ROLE: Cell<Role> = const { Cell::new(Role::Outside) });

impl Role {
    pub(super) fn current() -> Role {
        ROLE.get()
    }

    pub(super) fn assume(self) {
        ROLE.set(self);
    }
}

pub(super) fn is_outside() -> bool {
    matches!(ROLE.get(), Role::Outside)
}

/// Runs `action` against the real C library.
pub(super) fn outside<T>(action: impl FnOnce() -> T) -> T {
    let role = ROLE.replace(Role::Outside);
    let value = action();
    ROLE.set(role);
    value
}
