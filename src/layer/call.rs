//! The application's call to a hook, and the guard that every hook runs under.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{guarded, retreat};

/// A call that the application has made. `A` is those of its arguments that a hook may vary.
pub struct Call<'a, A, R> {
    /// Those arguments, as the application gave them.
    pub own: A,
    function: &'a dyn Fn(A) -> R,
    result: Cell<Option<R>>,
}

impl<'a, A: Copy, R: Copy> Call<'a, A, R> {
    /// `function` passes the call down, with the given arguments in place of `own`.
    pub fn new(own: A, function: &'a dyn Fn(A) -> R) -> Self {
        Self { own, function, result: Cell::new(None) }
    }

    /// Passes the call down as it is. That happens once, however often it is asked for.
    pub fn make(&self) -> R {
        let result = self.result.get().unwrap_or_else(|| (self.function)(self.own));
        self.result.set(Some(result));
        result
    }

    /// Passes the call down with other arguments.
    ///
    /// # Safety
    /// They are as valid as the application's own must be.
    pub unsafe fn make_with(&self, arguments: A) -> R {
        (self.function)(arguments)
    }

    /// Runs `hook`. If that panics, the call and all later builds are left to the driver.
    pub fn guard(&self, hook: impl FnOnce(&Self) -> R) -> R {
        catch_unwind(AssertUnwindSafe(|| hook(self))).unwrap_or_else(|_| {
            guarded(|| {
                retreat::begin("the layer met a fault of its own".to_owned());
                Some(())
            });
            self.make()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whenever_a_hook_panics_the_driver_gets_the_call_once_and_the_layer_retreats() {
        let calls = Cell::new(0);
        let driver = |argument: i32| {
            calls.set(calls.get() + 1);
            argument * 2
        };
        assert_eq!(Call::new(1, &driver).guard(|call| call.make() + 1), 3);
        assert_eq!(retreat::reason(), None);

        assert_eq!(Call::new(2, &driver).guard(|_| panic!("before the call")), 4);
        assert_eq!(Call::new(3, &driver).guard(|call| panic!("after {}", call.make())), 6);
        assert_eq!(calls.get(), 3);
        assert_eq!(retreat::reason(), Some("the layer met a fault of its own"));
    }
}
