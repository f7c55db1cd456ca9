"""Excel workbooks: `workbook` and `cells` read the XML, `sheet` and `dates` give it meaning.

The XML is parsed here, once, because no reader library tells all that a faithful copy needs.
calamine (also behind fastexcel) gives neither formulas nor number formats, and copies a shared
text into every cell before a limit can be checked. openpyxl's streaming mode gives a formula or
its result but not both, gives no merged ranges, and reads a long number in a date format as an
error.
"""
