use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

id!(
    /// Drawn when a cluster is created.
    ClusterId(u64),
    "{:016x}"
);
id!(
    /// Drawn when a data directory is created, so a node that lost its disk is a new node.
    NodeId(u64),
    "{:016x}"
);
id!(
    /// Names one attempt to stage something that is too large for one entry.
    StageId(u64),
    "{:016x}"
);
id!(
    /// Names one statement, so that a retry of it applies once.
    RequestId(Uuid),
    "{}"
);
id!(ShardId(u32), "{}");
id!(LocationId(u64), "{}");
id!(MirrorId(u64), "{}");
id!(StreamId(u64), "{}");
id!(TableId(u64), "{}");

macro_rules! random_ids {
    ($($name:ident),*) => {$(
        impl $name {
            pub fn random() -> Self {
                let (high, low) = Uuid::new_v4().as_u64_pair();
                Self(high ^ low)
            }
        }
    )*};
}

random_ids!(ClusterId, NodeId, StageId);

impl RequestId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// The id of the statement at `index` of a request that holds several.
    pub fn of_statement(self, index: usize) -> Self {
        let (high, low) = self.0.as_u64_pair();
        Self(Uuid::from_u64_pair(high.wrapping_add((index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)), low))
    }
}
