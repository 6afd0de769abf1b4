//! Turns an `async fn` into a `#[test]` that sweeps it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::parse::Parser;
use syn::{Error, Expr, FnArg, ItemFn, Meta, PatType, Result};

#[derive(Default)]
struct Arguments {
    seeds: Option<Expr>,
    steps: Option<Expr>,
    expect: Vec<Expr>,
    all_failures: bool,
}

fn parse_arguments(tokens: TokenStream) -> Result<Arguments> {
    let mut arguments = Arguments::default();
    let parser = syn::meta::parser(|meta| {
        match meta.path.get_ident().map(ToString::to_string).as_deref() {
            Some("seeds") => arguments.seeds = Some(meta.value()?.parse()?),
            Some("steps") => arguments.steps = Some(meta.value()?.parse()?),
            Some("expect") => arguments.expect.push(meta.value()?.parse()?),
            Some("all_failures") => arguments.all_failures = true,
            _ => return Err(meta.error("expected `seeds`, `steps`, `expect` or `all_failures`")),
        }
        Ok(())
    });
    parser.parse2(tokens)?;
    Ok(arguments)
}

pub(crate) fn test(
    arguments: TokenStream,
    item: TokenStream,
    core: &TokenStream,
    harness: &TokenStream,
) -> TokenStream {
    try_test(arguments, item, core, harness).unwrap_or_else(Error::into_compile_error)
}

fn try_test(
    arguments: TokenStream,
    item: TokenStream,
    core: &TokenStream,
    harness: &TokenStream,
) -> Result<TokenStream> {
    let Arguments { seeds, steps, expect, all_failures } = parse_arguments(arguments)?;
    let mut body: ItemFn = syn::parse2(item)?;
    if body.sig.asyncness.is_none() {
        return Err(Error::new_spanned(body.sig.fn_token, "the test must be an `async fn`"));
    }
    let (attributes, name) = (std::mem::take(&mut body.attrs), body.sig.ident.clone());
    let run = run(&mut body, core)?;
    let optional = |value: Option<Expr>| {
        let value = value.into_iter();
        quote!([#(#value)*].first().copied())
    };
    let (seeds, steps) = (optional(seeds), optional(steps));
    Ok(quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #body
            let __test = #core::__private::Test {
                name: ::core::stringify!(#name),
                module: ::core::module_path!(),
                package: ::core::env!("CARGO_PKG_NAME"),
                manifest_folder: ::core::env!("CARGO_MANIFEST_DIR"),
                binary: ::core::option_env!("CARGO_BIN_NAME"),
                is_integration: ::core::option_env!("CARGO_TARGET_TMPDIR").is_some(),
                seeds: #seeds,
                steps: #steps,
                expect: &[#(#expect),*],
                all_failures: #all_failures,
            };
            #harness(__test, &#run);
        }
    })
}

/// A closure that sweeps `body`, whose parameters lose their `#[strategy]` attributes.
fn run(body: &mut ItemFn, core: &TokenStream) -> Result<TokenStream> {
    let (mut strategies, mut types) = (Vec::new(), Vec::new());
    for parameter in &mut body.sig.inputs {
        let FnArg::Typed(parameter) = parameter else {
            return Err(Error::new_spanned(parameter, "a test cannot take `self`"));
        };
        strategies.push(take_strategy(parameter, core)?);
        types.push(parameter.ty.clone());
    }
    // Renamed, so that the body can still call an outer function that has the test's name.
    let span = body.sig.ident.span();
    body.sig.ident = format_ident!("__sim_body", span = span);
    let name = &body.sig.ident;
    if types.is_empty() {
        return Ok(quote!(|__sweep| __sweep.run(#name)));
    }
    let values: Vec<_> = (0..types.len()).map(|index| format_ident!("input_{index}")).collect();
    // `(T)` is just `T`, so the same expansion serves one parameter and a tuple of several.
    Ok(quote! {
        |__sweep| {
            use #core::__private::{BySeed as _, BySerde as _};
            let __probe = #core::__private::Probe::<(#(#types),*)>(::core::marker::PhantomData);
            let (strategy, codec) = (|| (#(#strategies),*), (&__probe).codec());
            #core::__private::run_with(&__sweep, strategy, codec, |(#(#values),*)| #name(#(#values),*))
        }
    })
}

fn take_strategy(parameter: &mut PatType, core: &TokenStream) -> Result<TokenStream> {
    let Some(index) = parameter.attrs.iter().position(|it| it.path().is_ident("strategy")) else {
        let kind = &parameter.ty;
        return Ok(quote!(#core::__private::proptest::arbitrary::any::<#kind>()));
    };
    match parameter.attrs.remove(index).meta {
        Meta::NameValue(syn::MetaNameValue { value, .. }) => Ok(quote!(#value)),
        Meta::List(list) => Ok(list.tokens),
        Meta::Path(path) => Err(Error::new_spanned(path, "expected `#[strategy = EXPRESSION]`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(arguments: TokenStream, item: TokenStream) -> String {
        try_test(arguments, item, &quote!(core), &quote!(harness)).unwrap_err().to_string()
    }

    #[test]
    fn misuse_is_named() {
        let item = quote!(
            async fn test() {}
        );
        assert!(problem(quote!(seed = 1), item).contains("`seeds`"));
        assert!(
            problem(
                quote!(),
                quote!(
                    fn test() {}
                )
            )
            .contains("async fn")
        );
        assert!(
            problem(
                quote!(),
                quote!(
                    async fn test(self) {}
                )
            )
            .contains("self")
        );
        let bare = quote!(
            async fn test(#[strategy] number: u8) {}
        );
        assert!(problem(quote!(), bare).contains("EXPRESSION"));
    }

    #[test]
    fn arguments_and_inputs_reach_the_harness() {
        let arguments = quote!(seeds = 7, steps = 9, expect = "deadlock");
        let item = quote!(
            async fn sum(#[strategy = 0..3] a: u8, #[strategy(4..5)] b: u8, c: i8) {}
        );
        let expansion = test(arguments, item, &quote!(core), &quote!(harness)).to_string();
        let expansion = expansion.replace(' ', "");
        for part in ["seeds:[7]", "steps:[9]", "[\"deadlock\"]", "(0..3,4..5,core::", "any::<i8>"] {
            assert!(expansion.contains(part), "{part} in {expansion}");
        }
        assert!(!expansion.contains("#[strategy"));
    }
}
