# Real data: the progression of diabetes in 442 patients, from 10 inputs
source: diabetes
