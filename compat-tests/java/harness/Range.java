package harness;

/**
 * The values that a measured number may have, in the unit that it should be given in.
 *
 * <p>A number that changes from run to run cannot be recorded, and a plain mask would let a wrong
 * unit pass. So a case derives a range from what it knows, and records whether the number is in it.
 */
public record Range(double low, double high, String unit) {
  public boolean contains(double value) {
    return low <= value && value <= high;
  }

  /** Returns {@code #UNIT} for a value in this range, and otherwise the value and the range. */
  public String describe(double value) {
    return contains(value)
        ? "#" + unit
        : "%s, which is not from %s to %s %s".formatted(value, low, high, unit);
  }
}
