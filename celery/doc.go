// Package celery sends tasks to Python Celery workers over RabbitMQ or Redis,
// and reads their results.
//
// Make one [Client] with [New] and share it. [Client.Send] returns once the
// broker has confirmed a [Task]; [Client.SendBatch] and [Client.SendAsync] send
// many without waiting for each. [Define] gives a task a typed signature.
//
// RabbitMQ drops the connection over headers that exceed one frame of about
// 128 KiB. The client measures every message, and moves what does not fit into
// the body or a store, where the task still finds it. Config.Budget sets the
// rules, and each [Result] tells what moved.
package celery
