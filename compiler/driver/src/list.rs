//! A list that only grows. It has no lock, so a fork never finds it held.

use once_cell::race::OnceBox;

pub struct List<T>(OnceBox<(T, List<T>)>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(OnceBox::new())
    }
}

impl<T> List<T> {
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.0.get(), |node| node.1.0.get()).map(|node| &node.0)
    }

    /// The item that `wanted` accepts. Racing threads may each `make` one; all get the same.
    #[inline]
    pub fn find_or_add(&self, wanted: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> &T {
        match self.iter().find(|item| wanted(item)) {
            Some(item) => item,
            None => self.add(&wanted, make()),
        }
    }

    #[cold]
    pub fn add(&self, wanted: &dyn Fn(&T) -> bool, item: T) -> &T {
        let (mut rest, mut node) = (self, Some(Box::new((item, Self::default()))));
        loop {
            node = node.and_then(|node| rest.0.set(node).err());
            let (item, next) = rest.0.get().expect("it was set by this thread or another");
            if node.is_none() || wanted(item) {
                return item;
            }
            rest = next;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn racing_threads_agree_on_one_item_for_each_key() {
        let list = super::List::default();
        let find_all = |thread| {
            (0..200)
                .map(|key| *list.find_or_add(|it: &(u32, u32)| it.0 == key, || (key, thread)))
                .collect::<Vec<_>>()
        };
        let found = std::thread::scope(|scope| {
            [0, 1, 2, 3]
                .map(|thread| scope.spawn(move || find_all(thread)))
                .map(|it| it.join().unwrap())
        });
        assert!(found.iter().all(|items| items.iter().eq(list.iter())));
    }
}
