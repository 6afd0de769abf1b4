//! Lists the shims' source files, so that the library can embed them.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let root = root.join("shims");
    let mut files = Vec::new();
    collect(&root, &mut files)?;
    files.sort();
    let mut list = String::from("&[\n");
    for file in &files {
        let name = file.strip_prefix(&root).expect("it was found there");
        writeln!(list, "({name:?}, include_str!({file:?})),").expect("a string takes any text");
    }
    list.push(']');
    println!("cargo::rerun-if-changed=shims");
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("shims.rs"), list)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() && !path.ends_with("tests") && !path.ends_with("node_modules") {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|kind| kind == "py" || kind == "cjs") {
            files.push(path);
        }
    }
    Ok(())
}
