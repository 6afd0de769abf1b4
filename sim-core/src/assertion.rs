//! Assertions and fault points that may stay in shipped code: outside a simulation each is one
//! read of a thread-local.

use std::panic::Location;

use crate::choice::Kind;
use crate::coverage::SOMETIMES;
use crate::{Finding, world};

/// Fails the run unless `condition` holds. `name` becomes the finding's method.
#[track_caller]
pub fn always(condition: bool, name: &'static str) {
    if !condition && world::try_now().is_some() {
        let site = Location::caller();
        let mut finding = Finding::error("assertion", format!("\"{name}\" does not hold"));
        finding.site = Some(format!("{}:{}", site.file(), site.line()));
        finding.with_method(name).on_current_node().fail();
    }
}

/// Declares that `condition` should hold in some run. A sweep warns if it was reached and never
/// held, since the test then misses a situation that its author meant it to cover.
pub fn sometimes(condition: bool, name: &'static str) {
    if world::try_now().is_some() {
        world::try_with(|world| world.coverage.add(SOMETIMES, name.into(), condition));
    }
}

/// Whether the seed injects the fault `name` here. Always false outside a simulation.
///
/// ```
/// fn save() -> std::io::Result<()> {
///     if sim_core::fault_point("disk full") {
///         return Err(std::io::ErrorKind::StorageFull.into());
///     }
///     Ok(())
/// }
///
/// assert!(save().is_ok());
/// let summary = sim_core::Sweep::new().seeds(0..10).run(|| async { save() });
/// assert_eq!(summary.failures[0].departures[0].to_string(), "fault-point: disk full");
/// ```
pub fn fault_point(name: &str) -> bool {
    static FAULT_POINT: Kind = Kind::fault("fault-point");
    world::try_now().is_some() && FAULT_POINT.happens(|| name.to_owned())
}
