//! The test attributes of `sim-core` and `sim-tokio`. Use them through those crates.

mod expand;

use proc_macro::TokenStream;
use quote::quote;

/// Runs an `async fn` under many seeds, and fails at the lowest seed that finds something.
///
/// | Argument | Meaning |
/// |---|---|
/// | `seeds = N` | run seeds 0 to N - 1; the default is 200 |
/// | `steps = N` | call a run a livelock after N turns; the default is 5,000,000 |
/// | `expect = "RULE[:PARTY[:METHOD]]"` | pass while this known bug shows and no other does |
/// | `all_failures` | run every seed, and report each distinct failure instead of the first |
///
/// Each parameter is an input, drawn from `#[strategy = EXPRESSION]` or else from proptest's
/// `any`. The function returns `()` or a `Result`.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let harness = quote!(::sim_core::__private::harness);
    expand::test(arguments.into(), item.into(), &quote!(::sim_core), &harness).into()
}

/// Like `#[sim_core::test]`, with a fresh process for each seed, in which tokio nodes can run and
/// std's clocks, entropy and hash order follow the seed.
#[proc_macro_attribute]
pub fn tokio_test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let (core, harness) =
        (quote!(::sim_tokio::__private::sim_core), quote!(::sim_tokio::__private::harness));
    expand::test(arguments.into(), item.into(), &core, &harness).into()
}
