//! Parameters of a query that either database may be asked.

use super::postgres::Cell;

pub(super) trait Parameter {
    fn cell(&self) -> Cell;
}

macro_rules! values {
    ($($value:expr),* $(,)?) => {
        &[$(&$value as &dyn $crate::journal::parameter::Parameter),*]
    };
}
pub(super) use values;

macro_rules! parameters {
    ($($kind:ty),*) => {
        $(impl Parameter for $kind {
            fn cell(&self) -> Cell {
                self.to_owned().into()
            }
        })*
    };
}
parameters!(bool, u32, i64, f64, str, String, [u8], Vec<u8>);

impl Parameter for [u8; 32] {
    fn cell(&self) -> Cell {
        self.to_vec().into()
    }
}

impl<T: Parameter + ?Sized> Parameter for &T {
    fn cell(&self) -> Cell {
        T::cell(self)
    }
}

impl<T: Parameter> Parameter for Option<T> {
    fn cell(&self) -> Cell {
        self.as_ref().map_or(Cell::Null, T::cell)
    }
}
