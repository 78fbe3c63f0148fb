//! Recursion, in a kernel of its own, since its stack cannot be sized in advance.

#[inline(never)]
fn fibonacci(n: u8) -> u32 {
    if n < 2 {
        n.into()
    } else {
        fibonacci(n - 1) + fibonacci(n - 2)
    }
}

#[inline(never)]
fn common_divisor(a: u128, b: u128) -> u128 {
    if b == 0 {
        a
    } else {
        common_divisor(b, a % b)
    }
}

#[inline(never)]
fn is_even(n: u8) -> bool {
    n == 0 || !is_even_plus_one(n - 1)
}

#[inline(never)]
fn is_even_plus_one(n: u8) -> bool {
    n == 0 || !is_even(n - 1)
}

/// A list whose nodes lie in the frames of the calls above.
struct Node<'a>(u64, Option<&'a Node<'a>>);

#[inline(never)]
fn grow(depth: u32, list: &Node<'_>) -> u64 {
    if depth > 0 {
        return grow(depth - 1, &Node(list.0.rotate_left(7) ^ 5, Some(list)));
    }
    core::iter::successors(Some(list), |node| node.1).fold(0, |sum, node| sum / 2 + node.0 / 2)
}

group! {
    fn group: language_recursion, LANGUAGE_RECURSION;

    |n: u8| fibonacci(n % 16);
    |a: u128, b: u128| common_divisor(a, b);
    |n: u8| is_even(n);
    |a: u64, n: u8| grow(u32::from(n % 100), &Node(a, None));
}

/// Takes about 64 bytes of stack for each step of `depth`.
#[ndstream_kernels::elementwise]
pub fn descend(depth: &u32) -> u64 {
    grow(*depth, &Node(7, None))
}
