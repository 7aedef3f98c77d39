// Package protocol holds Celery's wire formats: the version 2 task message,
// the signatures of later steps, results and control commands. It does no I/O.
//
// Go values become Python values in package pyvalue, and bytes in package codec.
package protocol
