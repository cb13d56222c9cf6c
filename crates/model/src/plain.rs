//! Plain tables and views.
