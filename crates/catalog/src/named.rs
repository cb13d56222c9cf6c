use imbl::OrdMap;
use serde::{Deserialize, Serialize};

/// Objects by id and by name. A clone is cheap, so every catalog version can be a value of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Named<Id: Ord + Clone, Name: Ord + Clone, T: Clone> {
    by_id: OrdMap<Id, T>,
    ids: OrdMap<Name, Id>,
}

impl<Id: Ord + Clone, Name: Ord + Clone, T: Clone> Default for Named<Id, Name, T> {
    fn default() -> Self {
        Self { by_id: OrdMap::new(), ids: OrdMap::new() }
    }
}

impl<Id: Ord + Clone, Name: Ord + Clone, T: Clone> Named<Id, Name, T> {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn get(&self, id: &Id) -> Option<&T> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &Id) -> Option<&mut T> {
        self.by_id.get_mut(id)
    }

    pub fn named<Q: Ord + ?Sized>(&self, name: &Q) -> Option<&T>
    where
        Name: std::borrow::Borrow<Q>,
    {
        self.by_id.get(self.ids.get(name)?)
    }

    /// In order of creation.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.by_id.values()
    }

    /// In order of name, from `first` on.
    pub fn named_from(&self, first: Name) -> impl Iterator<Item = &T> {
        self.ids.range(first..).filter_map(|(_, id)| self.by_id.get(id))
    }

    pub fn insert(&mut self, id: Id, name: Name, object: T) {
        self.ids.insert(name, id.clone());
        self.by_id.insert(id, object);
    }

    pub fn remove(&mut self, name: &Name) {
        if let Some(id) = self.ids.remove(name) {
            self.by_id.remove(&id);
        }
    }
}
