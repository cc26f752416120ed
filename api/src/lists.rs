//! Reading the arrays and property lists of a call, and filling its optional outputs.

/// The array at `pointer`; empty if that is null.
///
/// # Safety
/// A non-null `pointer` is aligned and has `count` elements that stay unchanged for `'a`.
pub unsafe fn slice_or_empty<'a, T>(pointer: *const T, count: usize) -> &'a [T] {
    if pointer.is_null() || count == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(pointer, count) }
}

/// Stores `value` unless `target` is null.
///
/// # Safety
/// `target` is null or writable.
pub unsafe fn write_optional<T>(target: *mut T, value: T) {
    if !target.is_null() {
        // SAFETY: the caller's promise.
        unsafe { target.write_unaligned(value) };
    }
}

/// Answers a call such as `clGetDeviceIDs`: as many `items` as fit, and the number of them all.
///
/// # Safety
/// `target` is null or has room for `capacity` items; `count_ret` is null or writable.
pub unsafe fn write_list<T: Copy>(items: &[T], capacity: u32, target: *mut T, count_ret: *mut u32) {
    // SAFETY: the caller's promise; no more than `capacity` items are copied.
    unsafe {
        if !target.is_null() {
            target.copy_from_nonoverlapping(items.as_ptr(), items.len().min(capacity as usize));
        }
        write_optional(count_ret, items.len() as u32);
    }
}

/// A list of key and value pairs, ended by a zero key. Partition properties are not of this shape.
#[derive(Clone, Copy, Debug)]
pub struct PropertyList<'a, T>(&'a [T]);

impl<'a, T: Copy + Default + PartialEq> PropertyList<'a, T> {
    /// # Safety
    /// `list` is null or a terminated list that stays unchanged for `'a`.
    pub unsafe fn read(list: *const T) -> Self {
        let mut end = 0;
        // SAFETY: the caller's promise; reading stops at the terminator.
        unsafe {
            while !list.is_null() && *list.add(end) != T::default() {
                end += 2;
            }
            Self(slice_or_empty(list, end + 1))
        }
    }

    /// The list as it was given, with its terminator; empty if it was null.
    pub fn as_slice(&self) -> &'a [T] {
        self.0
    }

    pub fn pairs(&self) -> impl Iterator<Item = (T, T)> + use<'a, T> {
        self.0.chunks_exact(2).map(|pair| (pair[0], pair[1]))
    }

    pub fn get(&self, key: T) -> Option<T> {
        self.pairs().find(|pair| pair.0 == key).map(|pair| pair.1)
    }

    pub fn has_repeated_key(&self) -> bool {
        self.pairs().enumerate().any(|(at, (key, _))| self.pairs().take(at).any(|p| p.0 == key))
    }
}
