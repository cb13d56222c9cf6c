//! Cosmos DB, through the test gateway.
