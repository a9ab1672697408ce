package harness;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Marks a public method of a {@link Suite} as a case. {@code killTwice} is named kill-twice. */
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface Case {
  /**
   * Whether the case needs the cluster to itself. Such cases run first, in order of name; the rest
   * run together.
   */
  boolean alone() default false;

  /** Whether the case is left to {@code cargo xtask test --full}. */
  boolean slow() default false;

  /**
   * Whether the case cannot run on Apache YARN, so that spinnery.txt holds all that is expected.
   */
  boolean spinneryOnly() default false;
}
