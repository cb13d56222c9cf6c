//! BSON bytes: canonical keys, path lookup and Extended JSON.
