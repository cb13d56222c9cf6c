//! The `tailwater` program: a node with its listeners, and the commands that talk to one.

mod allocator;
mod cli;
mod console;
mod node;
mod postgres;
mod server;

use std::io::Write;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

/// Parsing and dropping a statement recurse once for each level of an expression. Untouched stack costs no memory.
const STACK_BYTES: usize = 64 << 20;

fn main() {
    allocator::keep_large_blocks();
    rustls::crypto::aws_lc_rs::default_provider().install_default().expect("no provider is installed before main");
    let command = cli::Command::parse();
    let report = command.reporter();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // A running query must not hold the exit up.
        runtime.shutdown_background();
        outcome
    });
    exit(outcome.inspect_err(report).map_or(1, |()| 0))
}

/// An ordinary exit would run RocksDB's static destructors under threads that still use it.
#[expect(unsafe_code)]
fn exit(code: i32) -> ! {
    let _ = std::io::stdout().flush();
    // SAFETY: `_exit` takes no pointers and has no preconditions.
    unsafe { libc::_exit(code) }
}
