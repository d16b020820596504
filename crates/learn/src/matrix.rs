//! Row-major matrices and their product.

/// A row-major matrix. It keeps its allocation when it is reshaped.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix {
    columns: usize,
    values: Vec<f32>,
}

impl Matrix {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { columns, values: vec![0.0; rows * columns] }
    }

    /// Makes it `rows` by `columns` of zeros.
    pub fn reset(&mut self, rows: usize, columns: usize) {
        self.values.clear();
        self.reshape(rows, columns);
    }

    /// Makes it `rows` by `columns`, for a caller that will set every value.
    pub fn reshape(&mut self, rows: usize, columns: usize) {
        self.columns = columns;
        self.values.resize(rows * columns, 0.0);
    }

    /// Makes it these rows, which must be equally long.
    pub fn set_rows(&mut self, rows: impl Iterator<Item = impl AsRef<[f32]>>) {
        self.values.clear();
        for row in rows {
            self.columns = row.as_ref().len();
            self.values.extend_from_slice(row.as_ref());
        }
    }

    /// Makes it a copy of `other`, with its values regrouped into rows of `columns`.
    pub fn copy_from(&mut self, other: &Matrix, columns: usize) {
        self.columns = columns;
        self.values.clone_from(&other.values);
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len().checked_div(self.columns).unwrap_or(0)
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// One row.
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// One row, to change.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.columns..][..self.columns]
    }

    /// Every value, row by row.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Every value, to change.
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    /// The values as arrays, whose constant length lets the compiler vectorise a loop over them.
    #[inline]
    pub fn chunks<const N: usize>(&self) -> &[[f32; N]] {
        self.values.as_chunks().0
    }

    /// The same, to change.
    #[inline]
    pub fn chunks_mut<const N: usize>(&mut self) -> &mut [[f32; N]] {
        self.values.as_chunks_mut().0
    }

    /// Adds `weight` times `values` to a row, starting at `column`.
    #[inline]
    pub fn add_to_row(&mut self, row: usize, column: usize, values: &[f32], weight: f32) {
        let target = &mut self.row_mut(row)[column..column + values.len()];
        target.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
    }

    pub(crate) fn view(&self) -> View<'_> {
        View::new(&self.values, self.columns)
    }
}

/// Borrowed values as a matrix, perhaps transposed.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    values: &'a [f32],
    shape: (usize, usize),
    strides: (isize, isize),
}

impl<'a> View<'a> {
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        let rows = values.len().checked_div(columns).unwrap_or(0);
        Self { values, shape: (rows, columns), strides: (columns as isize, 1) }
    }

    pub fn transposed(self) -> Self {
        let Self { values, shape, strides } = self;
        Self { values, shape: (shape.1, shape.0), strides: (strides.1, strides.0) }
    }
}

/// `sum += left × right`, where `sum` is row-major.
#[allow(unsafe_code, reason = "gemm has only a pointer interface")]
pub(crate) fn add_product(sum: &mut [f32], left: View<'_>, right: View<'_>) {
    let ((rows, inner), columns) = (left.shape, right.shape.1);
    assert!(inner == right.shape.0 && sum.len() == rows * columns, "matrix shapes disagree");
    // SAFETY: a view's shape and strides stay inside its slice, `sum` has just been measured, and
    // the borrows keep it from overlapping the others.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            inner,
            sum.as_mut_ptr(),
            1,
            columns as isize,
            true,
            left.values.as_ptr(),
            left.strides.1,
            left.strides.0,
            right.values.as_ptr(),
            right.strides.1,
            right.strides.0,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
