//! Generates the gRPC code from every file under `proto/`, with no need for `protoc`.

use std::error::Error;
use std::path::{Path, PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    // A link to the repository's directory, which `cargo package` follows.
    let root = Path::new("proto");
    println!("cargo:rerun-if-changed={}", root.display());
    let mut files = Vec::new();
    collect(root, &mut files)?;
    files.sort();
    let mut public = protox::Compiler::new([root])?;
    public
        .include_source_info(true)
        .open_files(files.iter().filter(|file| file.starts_with(root.join("tailwater/v1"))))?;
    std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("public.binpb"), public.encode_file_descriptor_set())?;
    tonic_prost_build::configure().bytes(".").compile_fds(protox::compile(files, [root])?)?;
    Ok(())
}

fn collect(directory: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in directory.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            files.push(path);
        }
    }
    Ok(())
}
