mod commits;
mod fixture;
mod raft_suites;
mod recovery;
mod scans;
