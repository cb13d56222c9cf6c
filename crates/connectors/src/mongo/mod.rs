//! MongoDB, through the driver's raw replies: documents stay BSON bytes from the socket to the disk.

mod change_cursor;
mod collection;
mod deployment;
mod errors;
mod feed;
mod fetcher;
mod load_plan;
mod prerequisites;
mod reply;
mod scan;

pub(crate) use change_cursor::LARGE_PAGE_MEMORY_BYTES;
pub(crate) use collection::Collection;
pub(crate) use deployment::{Deployment, parse_url};
