//! Shrinks a failing kernel.

use crate::tree::{Node, Sort};

/// Simplifies `root`, from the top down and again until nothing more goes, while it `fails`.
pub fn reduce(root: &mut Node, fails: &mut dyn FnMut(&Node) -> bool) {
    while reduce_at(root, &mut Vec::new(), fails) {}
}

fn at<'a>(root: &'a mut Node, path: &[usize]) -> &'a mut Node {
    path.iter().fold(root, |node, &index| &mut node.children[index])
}

fn reduce_at(root: &mut Node, path: &mut Vec<usize>, fails: &mut dyn FnMut(&Node) -> bool) -> bool {
    let mut shrank = false;
    for simpler in candidates(at(root, path)) {
        let old = std::mem::replace(at(root, path), simpler);
        if fails(root) {
            shrank = true;
            break;
        }
        *at(root, path) = old;
    }
    // Last first, so that uses go before their declarations are tried.
    for index in (0..at(root, path).children.len()).rev() {
        path.push(index);
        shrank |= reduce_at(root, path, fails);
        path.pop();
    }
    shrank
}

fn candidates(node: &Node) -> Vec<Node> {
    let leaves = match node.sort {
        Sort::Fixed => return Vec::new(),
        Sort::Statement => vec![String::new()],
        Sort::Condition => vec!["1".into(), "0".into()],
        Sort::Value(ty) => vec![format!("(({ty})1)"), format!("(({ty})id)")],
    };
    if leaves.contains(&node.text) {
        return Vec::new();
    }
    // `id` differs between work-items, so it may only stand in for something that does too.
    let varies = node.to_string().contains("ix") || node.to_string().contains("id");
    let leaves = leaves.into_iter().filter(|leaf| varies || !leaf.contains("id"));
    let is_block = node.text.chars().all(|c| c == '@');
    let parts = node.children.iter().filter(|child| child.sort == node.sort && !is_block);
    leaves.map(|leaf| Node::new(node.sort, leaf, [])).chain(parts.cloned()).collect()
}

#[cfg(test)]
mod tests {
    use crate::generate::Case;

    #[test]
    fn only_what_the_failure_needs_is_left() {
        let fails = |node: &super::Node| node.to_string().contains("switch");
        let mut case = (0..).map(Case::new).find(|case| fails(&case.tree)).unwrap();
        let before = case.tree.source().len();
        super::reduce(&mut case.tree, &mut { fails });
        let source = case.tree.source();
        assert_eq!(source.matches("switch").count(), 1, "{source}");
        assert!(source.len() < before / 2, "{source}");
    }
}
