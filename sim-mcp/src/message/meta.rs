//! Keys of the `_meta` object.

pub(crate) const PROGRESS_TOKEN: &str = "progressToken";
