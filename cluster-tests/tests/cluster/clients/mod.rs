//! The SDKs, each built as a package and installed outside the checkout, and the gRPC API as other tools see it.

mod grpcurl;
mod lost_answer;
pub mod package;
mod python;
mod rust;
mod suite;
mod typescript;
mod values;
