# Real data: 569 tumors, malignant or benign, from 30 inputs
source: breast_cancer
