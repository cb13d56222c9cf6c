use super::View;

pub(super) static VIEWS: &[View] = &[];
