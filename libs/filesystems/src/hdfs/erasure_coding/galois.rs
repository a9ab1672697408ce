//! Arithmetic on bytes as the field GF(256), in which addition is XOR.

/// x^8 + x^4 + x^3 + x^2 + 1 without its highest term, as in all of Hadoop's codecs.
const POLYNOMIAL: u8 = 0x1d;

pub fn multiply(mut left: u8, mut right: u8) -> u8 {
    let mut product = 0;
    while right != 0 {
        if right & 1 != 0 {
            product ^= left;
        }
        left = (left << 1) ^ if left & 0x80 != 0 { POLYNOMIAL } else { 0 };
        right >>= 1;
    }
    product
}

/// The multiplicative inverse, which zero lacks.
pub fn inverse(value: u8) -> Option<u8> {
    (1..=u8::MAX).find(|candidate| multiply(value, *candidate) == 1)
}

/// Adds `factor` times each byte of `source` to `sum`, as far as the shorter of them goes.
pub fn add_multiple(sum: &mut [u8], factor: u8, source: &[u8]) {
    let pairs = sum.iter_mut().zip(source);
    match factor {
        0 => {}
        1 => pairs.for_each(|(sum, byte)| *sum ^= byte),
        _ => {
            let products: [u8; 256] = std::array::from_fn(|byte| multiply(factor, byte as u8));
            pairs.for_each(|(sum, byte)| *sum ^= products[usize::from(*byte)]);
        }
    }
}

/// The inverse of a square matrix, if it has one, by Gauss-Jordan elimination.
pub fn invert(matrix: &[&[u8]]) -> Option<Vec<Vec<u8>>> {
    let size = matrix.len();
    let mut rows: Vec<Vec<u8>> = Vec::new();
    for (index, row) in matrix.iter().enumerate() {
        rows.push([row, &unit_row(size, index)[..]].concat());
    }
    for column in 0..size {
        let pivot = (column..size).find(|row| rows[*row][column] != 0)?;
        rows.swap(column, pivot);
        let scale = inverse(rows[column][column])?;
        let pivot_row: Vec<u8> = rows[column].iter().map(|value| multiply(*value, scale)).collect();
        for row in &mut rows {
            let factor = row[column];
            for (value, pivot_value) in row.iter_mut().zip(&pivot_row) {
                *value ^= multiply(factor, *pivot_value);
            }
        }
        rows[column] = pivot_row;
    }
    Some(rows.into_iter().map(|mut row| row.split_off(size)).collect())
}

/// A row of the identity matrix.
pub fn unit_row(size: usize, index: usize) -> Vec<u8> {
    (0..size).map(|column| u8::from(column == index)).collect()
}
