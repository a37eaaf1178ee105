"""Labels that are classes, flags or quantities, behind one ``Objective``. Prediction needs only ``outputs``."""
