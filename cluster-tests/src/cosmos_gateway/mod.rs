//! A gateway that stands before a real `mongod` and behaves as Cosmos DB does.
