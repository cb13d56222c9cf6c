//! Statements, JSON functions and table providers on DataFusion.
