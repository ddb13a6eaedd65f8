"""Column types, and the values and conditions that every other layer passes around.

A value has three forms. The *carrier* is what an engine sends: an integer, a double or text. The
*plain* form is one exact Python scalar: days for a date, nanoseconds for other times. The *public*
form is what users see.
"""
