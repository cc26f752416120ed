//! Source text as a tree, whose parts can be dropped or simplified and leave it well defined.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Elem {
    pub name: &'static str,
    pub bytes: usize,
}

impl Elem {
    pub const UINT: Self = Self::ALL[5];
    /// Each signed integer comes before the unsigned one of its size.
    pub const ALL: [Self; 10] = {
        const fn elem(name: &'static str, bytes: usize) -> Elem {
            Elem { name, bytes }
        }
        [
            elem("char", 1),
            elem("uchar", 1),
            elem("short", 2),
            elem("ushort", 2),
            elem("int", 4),
            elem("uint", 4),
            elem("long", 8),
            elem("ulong", 8),
            elem("float", 4),
            elem("double", 8),
        ]
    };

    pub fn is_float(self) -> bool {
        matches!(self.name, "float" | "double")
    }

    pub fn is_unsigned(self) -> bool {
        self.name.starts_with('u')
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ty {
    pub elem: Elem,
    pub lanes: usize,
}

impl Ty {
    pub const UINT: Self = Self { elem: Elem::UINT, lanes: 1 };

    pub fn with_lanes(self, lanes: usize) -> Self {
        Self { lanes, ..self }
    }

    /// The integer type of the same shape.
    pub fn as_int(self, unsigned: bool) -> Self {
        let index = 2 * self.elem.bytes.ilog2() as usize + usize::from(unsigned);
        Self { elem: Elem::ALL[index], ..self }
    }

    pub fn size(self) -> usize {
        self.elem.bytes * self.lanes.next_power_of_two()
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.elem.name)?;
        if self.lanes > 1 { write!(f, "{}", self.lanes) } else { Ok(()) }
    }
}

/// What may take a node's place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sort {
    /// Any value of the type.
    Value(Ty),
    /// Any condition.
    Condition,
    /// Any statement, or none.
    Statement,
    /// Nothing else.
    Fixed,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub sort: Sort,
    /// Each `@` stands for the next child.
    pub text: String,
    pub children: Vec<Node>,
}

impl Node {
    pub fn new(sort: Sort, text: impl Into<String>, children: impl Into<Vec<Node>>) -> Self {
        Self { sort, text: text.into(), children: children.into() }
    }

    pub fn fixed(text: impl Into<String>) -> Self {
        Self::new(Sort::Fixed, text, [])
    }

    /// The children with a separator between them.
    pub fn joined(sort: Sort, separator: &str, children: Vec<Node>) -> Self {
        Self::new(sort, vec!["@"; children.len()].join(separator), children)
    }

    /// The text, one statement to a line and indented.
    pub fn source(&self) -> String {
        let (mut source, mut depth) = (String::new(), 0);
        for line in self.to_string().lines().filter(|line| !line.is_empty()) {
            depth -= usize::from(line.starts_with('}'));
            source += &format!("{}{line}\n", "    ".repeat(depth));
            depth += usize::from(line.ends_with('{'));
        }
        source
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut children = self.children.iter();
        self.text.split('@').try_for_each(|piece| {
            f.write_str(piece)?;
            children.next().map_or(Ok(()), |child| child.fmt(f))
        })
    }
}
