//! C library functions, defined in the executable so that they take the place of the library's.
//!
//! Each one's safety contract is that of the C function: that is what every `SAFETY` comment here
//! means by "the caller". Variadic functions are declared with fixed arguments, which x86-64 and
//! AArch64 Linux pass in the same way.

/// Calls the C library's own `$name`.
macro_rules! real {
    ($name:ident($($argument:ident: $type:ty),*) -> $output:ty) => {{
        static ADDRESS: $crate::platform::hooks::Address = $crate::platform::hooks::Address::new();
        let address = ADDRESS.get(concat!(stringify!($name), "\0"));
        // SAFETY: that is the function of this name and signature, and it gets the arguments that
        // the caller meant for it.
        unsafe {
            type Function = unsafe extern "C" fn($($type),*) -> $output;
            std::mem::transmute::<*mut std::ffi::c_void, Function>(address)($($argument),*)
        }
    }};
}

/// Defines hooks. A body runs only on threads of a run, and returns `None` to forward the call.
macro_rules! hooks {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $output:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $output {
            let simulate = move || -> Option<$output> { $body };
            if !$crate::platform::role::is_outside()
                && let Some(output) = simulate()
            {
                return output;
            }
            real!($name($($argument: $type),*) -> $output)
        }
    )*};
}

mod descriptors;
mod files;
mod process;
mod signals;
mod sockets;
mod system;
mod threads;

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::atomic::{AtomicPtr, Ordering};

use sim_posix::{File, Result};

use super::kernel::{self, Answer, descriptor};

/// The address of a function in the C library, looked up on first use without taking a lock.
struct Address(AtomicPtr<c_void>);

impl Address {
    const fn new() -> Address {
        Address(AtomicPtr::new(null_mut()))
    }

    fn get(&self, name: &'static str) -> *mut c_void {
        if self.0.load(Ordering::Relaxed).is_null() {
            // SAFETY: `real!` ends the name with a zero byte.
            let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
            self.0.store(address, Ordering::Relaxed);
        }
        self.0.load(Ordering::Relaxed)
    }
}

/// `Some` if a tokio node makes the call. In a hook, `hosted()?` forwards every other call to the C
/// library.
fn hosted() -> Option<()> {
    kernel::is_hosted().then_some(())
}

/// Makes a system call on a descriptor, if it is a simulated one.
fn on_descriptor<T: Send>(
    name: &'static str,
    number: c_int,
    action: impl AsyncFnOnce(&Rc<File>) -> Result<T> + Send,
) -> Option<Answer<T>> {
    let call = async move || action(&descriptor::get(number)?).await;
    descriptor::is_simulated(number).then(|| kernel::try_call(name, call))
}

/// Returns a value in C's way: failure is -1, with the reason in `errno`.
fn finish<T: From<i8>>(answer: Answer<T>) -> Option<T> {
    Some(answer.unwrap_or_else(|errno| {
        // SAFETY: the pointer is to this thread's own `errno`.
        unsafe { *libc::__errno_location() = errno };
        T::from(-1)
    }))
}

fn status(answer: Answer<()>) -> Option<c_int> {
    finish(answer.map(|()| 0))
}

/// Ends the run as unsupported, and fails the call.
fn refuse<T: From<i8> + Send>(message: &str) -> Option<T> {
    finish(kernel::try_call("refusal", async || kernel::unsupported(message)))
}

/// # Safety
///
/// Unless `length` is zero, `start` points to that many values, which outlive the slice.
unsafe fn slice<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: as promised; C allows a null pointer where there is nothing to read.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}
