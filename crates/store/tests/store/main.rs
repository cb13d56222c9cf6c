mod commits;
mod fixture;
mod log;
mod raft_suites;
mod recovery;
mod scans;
